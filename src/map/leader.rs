//! Giving a row back its predicted class, with the least change to its probabilities.

use crate::data::{Tile, normalize};

/// The share by which the leader stays ahead. Single precision still shows it.
pub(super) const LEAD: f64 = 1e-6;

/// Averages the input's leaders with the classes that have passed them. That is the isotonic
/// projection onto the rows which they lead, so no proper score of a true such row gets worse
/// (Robertson, Wright & Dykstra 1988).
pub(super) fn restore_leader(input: &Tile, output: &mut Tile) {
    for row in 0..output.rows {
        let places = || (0..input.classes).map(|class| class * input.stride + row);
        let is_masked = |place: &usize| input.masked.get(*place) == Some(&true);
        let top = places()
            .filter(|place| !is_masked(place))
            .map(|place| input.values[place])
            .fold(f64::MIN, f64::max);
        let leads = |place: usize| input.values[place] == top && !is_masked(&place);
        let mean_above = |level: f64| {
            let members = places().filter(|&place| leads(place) || output.values[place] > level);
            let (sum, count) = members
                .fold((0.0, 0.0), |(sum, count), place| (sum + output.values[place], count + 1.0));
            sum / count
        };
        // The level only rises, and settles once the classes above it stop changing.
        let mut level = mean_above(f64::INFINITY);
        while let next = mean_above(level)
            && next > level
        {
            level = next;
        }
        for place in places() {
            let own = &mut output.values[place];
            *own = if leads(place) { level } else { own.min(level * (1.0 - LEAD)) };
        }
    }
    normalize(output);
}
