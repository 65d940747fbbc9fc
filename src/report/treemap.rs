//! Cuts a rectangle into near-square tiles of given areas.

#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// A tile for each weight. The weights are positive, and the tiles are squarest if they fall.
pub fn tiles(mut space: Rect, weights: &[f64]) -> Vec<Rect> {
    let scale = space.width * space.height / weights.iter().sum::<f64>();
    let areas: Vec<_> = weights.iter().map(|weight| weight * scale).collect();
    let (mut tiles, mut rest) = (Vec::new(), &areas[..]);
    while !rest.is_empty() {
        // A strip along the shorter side takes tiles for as long as that makes them squarer.
        let side = space.width.min(space.height);
        let is_best =
            |&len: &usize| elongation(&rest[..=len], side) > elongation(&rest[..len], side);
        let (strip, others) = rest.split_at((1..rest.len()).find(is_best).unwrap_or(rest.len()));
        let (depth, mut along) = (strip.iter().sum::<f64>() / side, 0.0);
        let is_column = space.width >= space.height;
        for length in strip.iter().map(|area| area / depth) {
            tiles.push(match is_column {
                true => Rect { y: space.y + along, width: depth, height: length, ..space },
                false => Rect { x: space.x + along, width: length, height: depth, ..space },
            });
            along += length;
        }
        space = match is_column {
            true => Rect { x: space.x + depth, width: space.width - depth, ..space },
            false => Rect { y: space.y + depth, height: space.height - depth, ..space },
        };
        rest = others;
    }
    tiles
}

/// The worst ratio of long side to short in a strip of these areas.
fn elongation(areas: &[f64], side: f64) -> f64 {
    let square = (areas.iter().sum::<f64>() / side).powi(2);
    areas.iter().map(|area| (square / area).max(area / square)).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_have_their_areas_stay_inside_and_do_not_overlap() {
        let weights = [40.0, 25.0, 12.0, 9.0, 6.0, 4.0, 3.0, 1.0];
        let tiles = tiles(Rect { x: 0.0, y: 0.0, width: 20.0, height: 5.0 }, &weights);
        assert_eq!(tiles.len(), weights.len());
        for (index, (tile, weight)) in tiles.iter().zip(weights).enumerate() {
            assert!((tile.width * tile.height - weight).abs() < 1e-9);
            assert!(tile.x + tile.width < 20.001 && tile.y + tile.height < 5.001);
            for earlier in &tiles[..index] {
                let is_right = tile.x > earlier.x + earlier.width - 1e-9;
                assert!(is_right || tile.y > earlier.y + earlier.height - 1e-9);
            }
        }
    }
}
