mod contract;
mod faults;
mod locations;
#[cfg(feature = "cloud")]
mod s3;
#[cfg(feature = "cloud")]
mod servers;
