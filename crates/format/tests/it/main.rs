//! Whole files, through the crate's public interface. Agreement with pylance is tested in Python.

mod damage;
mod files;
mod json_values;
mod limits;
mod random;
mod round_trip;
mod sizes;
mod zones;
