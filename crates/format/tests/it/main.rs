//! Whole files, through the crate's public interface. Agreement with pylance is tested in Python.

mod damage;
mod files;
mod random;
mod round_trip;
mod zones;
