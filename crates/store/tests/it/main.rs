mod contract;
mod faults;
mod locations;
#[cfg(feature = "cloud")]
mod s3;
