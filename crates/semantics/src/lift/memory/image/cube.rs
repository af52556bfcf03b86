//! How the faces of a cube meet.

/// For each face, the axis and sign of its normal and of its two coordinates, as `v_cubeid`,
/// `v_cubesc` and `v_cubetc` have them.
const FACES: [[(usize, i64); 3]; 6] = [
    [(0, 1), (2, -1), (1, -1)],
    [(0, -1), (2, 1), (1, -1)],
    [(1, 1), (0, 1), (2, 1)],
    [(1, -1), (0, 1), (2, -1)],
    [(2, 1), (0, 1), (1, -1)],
    [(2, -1), (0, -1), (1, -1)],
];

/// The face and the texel that continue a face beyond its edge. Beyond a corner there is none,
/// and the one beside it stands in.
pub fn fold(face: u32, [x, y]: [i64; 2], size: u32) -> (u32, [u32; 2]) {
    let (size, last) = (i64::from(size), i64::from(size) - 1);
    let (x, y) = (
        x.clamp(-1, size),
        if (0..size).contains(&x) { y.clamp(-1, size) } else { y.clamp(0, last) },
    );
    // In halves of a texel, from the cube's centre.
    let mut point = [0; 3];
    for ((axis, sign), distance) in
        FACES[face as usize].into_iter().zip([size, 2 * x - last, 2 * y - last])
    {
        point[axis] = sign * distance;
    }
    let along = |(axis, sign): (usize, i64)| sign * point[axis];
    let face = (0..6).max_by_key(|&face| along(FACES[face][0])).expect("a cube has faces");
    (
        face as u32,
        [1, 2].map(|index| ((along(FACES[face][index]).clamp(-last, last) + last) / 2) as u32),
    )
}
