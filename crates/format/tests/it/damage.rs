use fastrand::Rng;
use pennon_format::{Rows, WriterOptions};

use crate::{files::File, random};

#[test]
fn a_flipped_bit_gives_an_error_or_the_right_rows() {
    let mut refused = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let array = random::array(&mut rng, 600, 2);
        let mut file = File::write(std::slice::from_ref(&array), WriterOptions::default());
        assert!(file.open().unwrap().verify(&file.bytes).is_empty());
        for trial in 0..100 {
            let reach = if trial % 2 == 0 { file.bytes.len() } else { file.bytes.len().min(300) };
            let (at, bit) = (file.bytes.len() - 1 - rng.usize(..reach), 1 << rng.u8(..8));
            file.bytes[at] ^= bit;
            match file.read(&Rows::Range(0..600)) {
                Ok(found) => assert!(found.to_data() == array.to_data(), "seed {seed}, byte {at}"),
                Err(_) => {
                    refused += 1;
                    assert!(
                        !file.open().is_ok_and(|reader| reader.verify(&file.bytes).is_empty()),
                        "seed {seed}, byte {at}"
                    );
                }
            }
            file.bytes[at] ^= bit;
        }
    }
    assert!(refused > 4000, "{refused}");
}
