use super::model::Chip;
use super::*;

/// Reads once, after `change`.
fn read_after(driver: &mut Dht20, board: &Board, change: impl FnOnce(&mut Chip)) -> Result<Sample, Error> {
    change(&mut board.0.borrow_mut());
    driver.read(&mut &*board, &mut &*board)
}

fn read_once(change: impl FnOnce(&mut Chip)) -> Result<Sample, Error> {
    read_after(&mut Dht20::new(None), &Board::new(None), change)
}

#[track_caller]
fn assert_near(sample: Sample, celsius: f64, percent: f64, within: f64) {
    assert!(
        (sample.celsius - celsius).abs() < within && (sample.percent - percent).abs() < within,
        "{sample:?}"
    );
}

/// Captured from AHT20s, and published in anglerud/aht20-driver, bilbobg/aht20 and
/// Personal-Data-Acquisition/sensor_lib_aht20.
#[test]
fn frames_of_real_parts_decode() {
    assert_eq!(crc(b"123456789"), 0xF7);
    for (frame, celsius, percent) in [
        ([0x1C, 0x65, 0xB4, 0x25, 0xCD, 0x26, 0xC6], 22.517014, 39.727974),
        ([0x1C, 0x3B, 0x5E, 0x86, 0x88, 0xB2, 0xD2], 31.674576, 23.191071),
        ([0x18, 0x80, 0x2F, 0x25, 0xD2, 0x6A, 0x13], 22.774124, 50.071907),
        ([0x18, 0x7E, 0x51, 0x65, 0xD4, 0xA0, 0xDA], 22.882080, 49.342918),
    ] {
        assert_near(decode(frame).unwrap(), celsius, percent, 1e-6);
    }
}

#[test]
fn a_new_part_is_calibrated_and_reads_below_zero() {
    let frost = read_once(|chip| chip.air = Sample { celsius: -12.5, percent: 93.0 });
    assert_near(frost.unwrap(), -12.5, 93.0, 1e-3);
}

#[test]
fn a_slow_part_is_waited_for_but_not_for_ever() {
    assert!(read_once(|chip| chip.conversion_ms = 150).is_ok());
    let board = Board::new(None);
    assert_eq!(
        read_after(&mut Dht20::new(None), &board, |chip| chip.conversion_ms = 9_999),
        Err(Error::Busy)
    );
    assert!(board.0.borrow().nanoseconds < 400_000_000);
}

#[test]
fn a_doubtful_frame_is_never_a_sample() {
    assert_eq!(read_once(|chip| chip.loses_its_registers = true), Err(Error::Uncalibrated));
    assert_eq!(read_once(|chip| chip.air.percent = 0.0), Err(Error::Blank));
    for bit in 0..56 {
        let read = read_once(|chip| (chip.unset, chip.flipped_bit) = (Vec::new(), Some(bit)));
        assert_eq!(read, Err(if bit == 7 { Error::Busy } else { Error::Corrupt }));
    }
}

#[test]
fn a_part_that_is_plugged_in_again_is_started_again() {
    let (mut driver, board) = (Dht20::new(None), Board::new(None));
    assert!(read_after(&mut driver, &board, |_| {}).is_ok());
    let unplugged = read_after(&mut driver, &board, |chip| chip.plugged_in = false);
    assert!(matches!(unplugged, Err(Error::NoAnswer(0x38, _))));
    assert!(read_after(&mut driver, &board, |chip| *chip = Board::new(None).0.into_inner()).is_ok());
}

#[test]
fn a_channel_is_open_only_while_it_is_read() {
    let channel = |multiplexer, number| Some(Channel { multiplexer, number });
    let board = Board::new(channel(1, 5));
    let read = |at| read_after(&mut Dht20::new(at), &board, |_| {});
    assert!(read(channel(1, 5)).is_ok());
    assert!(matches!(read(channel(0, 5)), Err(Error::NoAnswer(0x70, _))));
    assert!(matches!(read(channel(1, 4)), Err(Error::NoAnswer(0x38, _))));
    assert_eq!(board.0.borrow().selected, 0);
}
