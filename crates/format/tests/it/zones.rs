use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, Int64Array, StringArray};
use pennon_format::{WriterOptions, Zones};

use crate::files::File;

fn zones_of(array: impl Array + 'static) -> Zones {
    let array: ArrayRef = Arc::new(array);
    let file = File::write(std::slice::from_ref(&array), WriterOptions::default());
    file.open().unwrap().zones(&file.bytes, 0, array.data_type()).unwrap().unwrap()
}

#[test]
fn bounds_leave_out_nulls_and_other_zones() {
    let zones = zones_of(
        (0..30_000)
            .map(|i| (!(8000..16_400).contains(&i)).then_some(100 - i))
            .collect::<Int64Array>(),
    );
    assert_eq!(zones.ends, [8192, 16_384, 24_576, 30_000]);
    assert_eq!(zones.null_counts, [192, 8192, 16, 0]);
    assert_eq!(&*zones.max, &Int64Array::from(vec![Some(100), None, Some(-16_300), Some(-24_476)]));
    assert_eq!(
        &*zones.min,
        &Int64Array::from(vec![Some(-7899), None, Some(-24_475), Some(-29_899)])
    );
}

#[test]
fn nans_are_counted_and_left_out() {
    let zones = zones_of(Float64Array::from(vec![
        Some(-f64::NAN),
        None,
        Some(-2.5),
        Some(f64::INFINITY),
        Some(f64::NAN),
    ]));
    assert_eq!((zones.nan_counts, zones.null_counts), (vec![2], vec![1]));
    assert_eq!(&*zones.min, &Float64Array::from(vec![-2.5]));
    assert_eq!(&*zones.max, &Float64Array::from(vec![f64::INFINITY]));
    assert!(zones_of(Float64Array::from(vec![f64::NAN])).max.is_null(0));
}

#[test]
fn long_strings_get_looser_bounds() {
    let zones = zones_of(StringArray::from(vec![
        format!("a{}", "é".repeat(40)),
        format!("z{}", "é".repeat(40)),
    ]));
    assert_eq!(&*zones.min, &StringArray::from(vec![format!("a{}", "é".repeat(15))]));
    assert_eq!(&*zones.max, &StringArray::from(vec![format!("z{}\u{10FFFF}", "é".repeat(15))]));
    assert!(zones_of(BinaryArray::from_vec(vec![&[255; 40]])).max.is_null(0));
}
