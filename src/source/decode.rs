//! From the file's encoding to UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::unpack::{Input, peek};
use crate::spec::Format;

const BUFFER_BYTES: usize = 64 << 10;

/// The text without its byte order mark, and whether it had to be converted.
///
/// UTF-8 passes unchecked, because only the cells that are used need to be valid.
pub fn to_utf8<'a>(
    input: Input<'a>,
    stated: Option<&'static Encoding>,
    format: Format,
) -> io::Result<(Box<dyn Read + Send + 'a>, bool)> {
    let (start, mut input) = peek(input, 256)?;
    let declared = || if format == Format::Xml { declared(&start) } else { None };
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or_else(|| (stated.or_else(declared).unwrap_or(UTF_8), 0));
    input.get_mut().0.set_position(mark as u64);
    if encoding == UTF_8 {
        return Ok((Box::new(input), false));
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    let input = BufReader::with_capacity(BUFFER_BYTES, input);
    Ok((Box::new(Transcoder { input, decoder, text: Cursor::default() }), true))
}

/// The encoding in an XML declaration. One that is legible as ASCII cannot truly be UTF-16.
fn declared(start: &[u8]) -> Option<&'static Encoding> {
    match quick_xml::Reader::from_reader(start.trim_ascii_start()).read_event() {
        Ok(quick_xml::events::Event::Decl(declaration)) => {
            Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
        }
        _ => None,
    }
}

/// Writes a malformed sequence as 0xFF, which no UTF-8 check lets through, where U+FFFD would
/// reach a table unnoticed.
struct Transcoder<R> {
    input: BufReader<R>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.input.fill_buf()?;
            let is_last = bytes.is_empty();
            let text = self.text.get_mut();
            text.resize(BUFFER_BYTES, 0);
            let (mut taken, mut written) = (0, 0);
            let result = loop {
                let room = &mut text[written..BUFFER_BYTES - 1];
                let (result, read, wrote) = decoder.decode_to_utf8_without_replacement(&bytes[taken..], room, is_last);
                (taken, written) = (taken + read, written + wrote);
                if !matches!(result, DecoderResult::Malformed(..)) {
                    break result;
                }
                text[written] = 0xff;
                written += 1;
                if written + 8 > BUFFER_BYTES {
                    break result;
                }
            };
            text.truncate(written);
            self.text.set_position(0);
            self.input.consume(taken);
            if is_last && result == DecoderResult::InputEmpty {
                self.decoder = None;
            }
        }
        self.text.read(buffer)
    }
}
