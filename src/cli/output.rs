//! Standard output, where a reader that leaves early, such as `head`, is no failure.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use crate::error::{Error, Result};

/// Buffered standard output. Once the pipe is closed it drops what it is given.
pub struct Output {
    stdout: BufWriter<io::Stdout>,
    is_closed: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { stdout: BufWriter::with_capacity(64 << 10, io::stdout()), is_closed: false }
    }
}

impl Output {
    /// Prints a command's whole result, and a line end.
    pub fn print(text: impl Display) -> Result<()> {
        let mut output = Self::default();
        output.line(text)?;
        output.finish()
    }

    /// Whether a person is reading, rather than a program.
    pub fn is_terminal() -> bool {
        io::stdout().is_terminal()
    }

    /// Adds a line.
    pub fn line(&mut self, text: impl Display) -> Result<()> {
        writeln!(self, "{text}").map_err(Self::failure)
    }

    /// Replaces what the terminal shows, without flicker. What does not fit its height is left out.
    pub fn redraw(&mut self, text: &str) -> Result<()> {
        const HOME: &str = "\x1b[H";
        const CLEAR_LINE: &str = "\x1b[2K";
        const CLEAR_BELOW: &str = "\x1b[J";
        let rows = usize::from(console::Term::stdout().size().0).saturating_sub(1);
        let lines: String = text.lines().take(rows).map(|line| format!("{CLEAR_LINE}{line}\n")).collect();
        write!(self, "{HOME}{lines}{CLEAR_BELOW}").map_err(Self::failure)
    }

    /// Whether the reader has left, so that a long listing can stop.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Writes what is still buffered.
    pub fn finish(mut self) -> Result<()> {
        self.flush().map_err(Self::failure)
    }

    /// The failure to report when a write through [`Write`] failed.
    pub fn failure(error: impl Display) -> Error {
        Error::service(format!("cannot write to standard output: {error}"))
    }

    fn unless_closed<T>(&mut self, result: io::Result<T>, dropped: T) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.is_closed = true;
                Ok(dropped)
            }
            result => result,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.stdout.write(bytes);
        self.unless_closed(result, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.stdout.flush();
        self.unless_closed(result, ())
    }
}
