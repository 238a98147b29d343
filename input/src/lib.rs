//! Reads the files people write, with errors that name the place.
