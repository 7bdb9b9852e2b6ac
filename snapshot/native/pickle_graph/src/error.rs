//! Each way in which a stream can be wrong.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it ends too early")]
    CutOff,
    #[error("it goes on after its end")]
    Trailing,
    #[error("it is not a pickle of protocol 5")]
    Protocol,
    #[error("it has the opcode {0:#04x}, which no snapshot uses")]
    Opcode(u8),
    #[error("an opcode lacks its operands")]
    Underflow,
    #[error("it refers to a value that it has not made")]
    Memo,
    #[error("a global's name is not text")]
    Global,
    #[error("it changes a constant")]
    Constant,
    #[error("it has more than {0} terms")]
    TooLarge(usize),
}

pub type Result<T> = std::result::Result<T, Error>;
