//! Makes the records that bring another machine to the state of this one.
