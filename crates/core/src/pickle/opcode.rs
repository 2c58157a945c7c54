//! Pickle's opcodes, under the names that Python's `pickletools` gives them.

// Protocol 0.
pub(crate) const INT: u8 = b'I';
pub(crate) const LONG: u8 = b'L';
pub(crate) const STRING: u8 = b'S';
pub(crate) const NONE: u8 = b'N';
pub(crate) const UNICODE: u8 = b'V';
pub(crate) const FLOAT: u8 = b'F';
pub(crate) const APPEND: u8 = b'a';
pub(crate) const LIST: u8 = b'l';
pub(crate) const TUPLE: u8 = b't';
pub(crate) const DICT: u8 = b'd';
pub(crate) const SETITEM: u8 = b's';
pub(crate) const POP: u8 = b'0';
pub(crate) const DUP: u8 = b'2';
pub(crate) const MARK: u8 = b'(';
pub(crate) const GET: u8 = b'g';
pub(crate) const PUT: u8 = b'p';
pub(crate) const GLOBAL: u8 = b'c';
pub(crate) const REDUCE: u8 = b'R';
pub(crate) const BUILD: u8 = b'b';
pub(crate) const INST: u8 = b'i';
pub(crate) const STOP: u8 = b'.';
pub(crate) const PERSID: u8 = b'P';

// Protocol 1.
pub(crate) const BININT: u8 = b'J';
pub(crate) const BININT1: u8 = b'K';
pub(crate) const BININT2: u8 = b'M';
pub(crate) const BINSTRING: u8 = b'T';
pub(crate) const SHORT_BINSTRING: u8 = b'U';
pub(crate) const BINUNICODE: u8 = b'X';
pub(crate) const BINFLOAT: u8 = b'G';
pub(crate) const EMPTY_LIST: u8 = b']';
pub(crate) const APPENDS: u8 = b'e';
pub(crate) const EMPTY_TUPLE: u8 = b')';
pub(crate) const EMPTY_DICT: u8 = b'}';
pub(crate) const SETITEMS: u8 = b'u';
pub(crate) const POP_MARK: u8 = b'1';
pub(crate) const BINGET: u8 = b'h';
pub(crate) const LONG_BINGET: u8 = b'j';
pub(crate) const BINPUT: u8 = b'q';
pub(crate) const LONG_BINPUT: u8 = b'r';
pub(crate) const OBJ: u8 = b'o';
pub(crate) const BINPERSID: u8 = b'Q';

// Protocol 2.
pub(crate) const LONG1: u8 = 0x8a;
pub(crate) const LONG4: u8 = 0x8b;
pub(crate) const NEWTRUE: u8 = 0x88;
pub(crate) const NEWFALSE: u8 = 0x89;
pub(crate) const TUPLE1: u8 = 0x85;
pub(crate) const TUPLE2: u8 = 0x86;
pub(crate) const TUPLE3: u8 = 0x87;
pub(crate) const EXT1: u8 = 0x82;
pub(crate) const EXT2: u8 = 0x83;
pub(crate) const EXT4: u8 = 0x84;
pub(crate) const NEWOBJ: u8 = 0x81;
pub(crate) const PROTO: u8 = 0x80;

// Protocol 3.
pub(crate) const BINBYTES: u8 = b'B';
pub(crate) const SHORT_BINBYTES: u8 = b'C';

// Protocol 4.
pub(crate) const BINBYTES8: u8 = 0x8e;
pub(crate) const SHORT_BINUNICODE: u8 = 0x8c;
pub(crate) const BINUNICODE8: u8 = 0x8d;
pub(crate) const EMPTY_SET: u8 = 0x8f;
pub(crate) const ADDITEMS: u8 = 0x90;
pub(crate) const FROZENSET: u8 = 0x91;
pub(crate) const MEMOIZE: u8 = 0x94;
pub(crate) const STACK_GLOBAL: u8 = 0x93;
pub(crate) const NEWOBJ_EX: u8 = 0x92;
pub(crate) const FRAME: u8 = 0x95;

// Protocol 5.
pub(crate) const BYTEARRAY8: u8 = 0x96;
pub(crate) const NEXT_BUFFER: u8 = 0x97;
pub(crate) const READONLY_BUFFER: u8 = 0x98;
