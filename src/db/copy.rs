//! PostgreSQL's binary format.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use jiff::SignedDuration;
use jiff::civil::Date;

use crate::model::{Moment, Type, Value};

pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = &[0xff, 0xff];

const EPOCH: Date = Date::constant(2000, 1, 1);
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const SECONDS_A_DAY: i64 = 86_400;

/// Appends a field of the type that [`super::Dialect::sql_type`] gives the value.
pub(super) fn encode(out: &mut Vec<u8>, value: &Value<'_>) {
    let mut field = |bytes: &[u8]| {
        out.put_i32(bytes.len() as i32);
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Null => out.put_i32(-1),
        Value::Text(text) => field(text.as_bytes()),
        Value::Integer(number) => field(&number.to_be_bytes()),
        Value::Float(number) => field(&number.to_be_bytes()),
        Value::Boolean(truth) => field(&[u8::from(*truth)]),
        Value::Date(date) => field(&((date.duration_since(EPOCH).as_secs() / SECONDS_A_DAY) as i32).to_be_bytes()),
        Value::Timestamp(instant) => field(&(instant.microseconds() - EPOCH_MICROSECONDS).to_be_bytes()),
        Value::Decimal(digits) => encode_decimal(out, digits),
        Value::Json(text) => {
            out.put_i32(text.len() as i32 + 1);
            out.put_u8(1);
            out.extend_from_slice(text.as_bytes());
        }
    }
}

/// Writes groups of four digits, aligned at the point. The server strips surplus zeros.
fn encode_decimal(out: &mut Vec<u8>, digits: &str) {
    let unsigned = digits.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.as_bytes().rchunks(4).rev(), fraction.as_bytes().chunks(4));
    let groups = before.len() + after.len();
    out.put_i32(8 + 2 * groups as i32);
    out.put_u16(groups as u16);
    out.put_i16(before.len() as i16 - 1);
    out.put_u16(if unsigned.len() < digits.len() { 0x4000 } else { 0 });
    out.put_u16(fraction.len() as u16);
    let number = |group: &[u8]| group.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    before.for_each(|group| out.put_u16(number(group)));
    after.for_each(|group| out.put_u16(number(group) * 10_u16.pow(4 - group.len() as u32)));
}

/// The latest row of a `COPY TO`.
#[derive(Default)]
pub struct Copied {
    message: Bytes,
    fields: Vec<Option<Range<usize>>>,
}

impl Copied {
    /// Moves on to the server's next message. `None` if that holds no row.
    #[inline]
    pub(super) fn advance(&mut self, message: Bytes) -> Option<()> {
        let mut rest = message.strip_prefix(HEADER).unwrap_or(&message);
        self.fields.clear();
        for _ in 0..u16::try_from(rest.try_get_i16().ok()?).ok()? {
            let length = usize::try_from(rest.try_get_i32().ok()?).ok();
            let start = message.len() - rest.len();
            rest = rest.get(length.unwrap_or_default()..)?;
            self.fields.push(length.map(|length| start..start + length));
        }
        self.message = message;
        Some(())
    }

    #[inline]
    pub(super) fn field(&self, column: usize) -> Option<&[u8]> {
        self.message.get(self.fields.get(column)?.clone()?)
    }
}

/// Reads a field of a fixed width.
pub(super) fn decode(bytes: &[u8], kind: Type) -> Option<Value<'static>> {
    let number = match *bytes {
        [a] => i64::from(a),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        _ => i64::from_be_bytes(bytes.try_into().ok()?),
    };
    Some(match kind {
        Type::Boolean => Value::Boolean(number != 0),
        Type::Float => Value::Float(Some(f64::from_bits(number as u64)).filter(|number| number.is_finite())?),
        Type::Date => {
            Value::Date(EPOCH.checked_add(SignedDuration::from_secs(number.checked_mul(SECONDS_A_DAY)?)).ok()?)
        }
        Type::Timestamp => Value::Timestamp(Moment::from_microseconds(number.checked_add(EPOCH_MICROSECONDS)?)?),
        _ => Value::Integer(number),
    })
}
