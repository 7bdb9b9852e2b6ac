//! The opcodes that carry their own value.

use crate::opcode::*;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal<'a> {
    None,
    Bool(bool),
    Int(i64),
    /// Little-endian two's complement, of any length.
    Long(&'a [u8]),
    Float(f64),
    /// UTF-8 with surrogates, if the stream is honest.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    ByteArray(&'a [u8]),
}

/// The rest of a stream.
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Error::CutOff)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn number<const N: usize>(&mut self) -> Result<u64> {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&self.fixed::<N>()?);
        Ok(u64::from_le_bytes(wide))
    }

    #[inline]
    fn counted<const N: usize>(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.number::<N>()?).map_err(|_| Error::CutOff)?;
        let (first, rest) = self.0.split_at_checked(length).ok_or(Error::CutOff)?;
        self.0 = rest;
        Ok(first)
    }

    /// Reads what follows `opcode`.
    #[inline]
    pub fn literal(&mut self, opcode: u8) -> Result<Literal<'a>> {
        Ok(match opcode {
            NONE => Literal::None,
            NEWTRUE => Literal::Bool(true),
            NEWFALSE => Literal::Bool(false),
            BININT1 => Literal::Int(self.number::<1>()? as i64),
            BININT2 => Literal::Int(self.number::<2>()? as i64),
            BININT => Literal::Int(i32::from_le_bytes(self.fixed()?).into()),
            LONG1 => Literal::Long(self.counted::<1>()?),
            LONG4 => Literal::Long(self.counted::<4>()?),
            BINFLOAT => Literal::Float(f64::from_be_bytes(self.fixed()?)),
            SHORT_BINUNICODE => Literal::Text(self.counted::<1>()?),
            BINUNICODE => Literal::Text(self.counted::<4>()?),
            BINUNICODE8 => Literal::Text(self.counted::<8>()?),
            SHORT_BINBYTES => Literal::Bytes(self.counted::<1>()?),
            BINBYTES => Literal::Bytes(self.counted::<4>()?),
            BINBYTES8 => Literal::Bytes(self.counted::<8>()?),
            BYTEARRAY8 => Literal::ByteArray(self.counted::<8>()?),
            _ => return Err(Error::Opcode(opcode)),
        })
    }
}
