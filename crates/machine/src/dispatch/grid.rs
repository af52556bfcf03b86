//! The order in which a grid's workgroups start: x fastest, and cluster by cluster.

use std::array::from_fn;

use crate::packet::Launch;

#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// Clusters along each axis. Without clusters, each workgroup counts as one.
    pub clusters: [u32; 3],
    /// Workgroups in a cluster.
    pub cluster_size: [u32; 3],
    workgroups: u64,
}

/// A workgroup's place in its grid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub cluster: [u32; 3],
    pub member: [u32; 3],
}

/// Counts up by one, and says whether that wrapped.
#[inline]
fn increment(digits: &mut [u32; 3], limits: &[u32; 3]) -> bool {
    for (digit, &limit) in digits.iter_mut().zip(limits) {
        *digit += 1;
        if *digit < limit {
            return false;
        }
        *digit = 0;
    }
    true
}

fn take_digits(number: &mut u64, limits: [u32; 3]) -> [u32; 3] {
    limits.map(|limit| {
        let digit = *number % u64::from(limit);
        *number /= u64::from(limit);
        digit as u32
    })
}

impl Grid {
    /// `None` if there are too many workgroups to count. No size may be 0.
    pub fn new(launch: &Launch) -> Option<Self> {
        let cluster_size = launch.cluster.unwrap_or([1; 3]).map(u32::from);
        let counts = launch.workgroups();
        let workgroups = counts.iter().try_fold(1i64, |n, &count| n.checked_mul(count.into()))?;
        let clusters = from_fn(|axis| counts[axis] / cluster_size[axis]);
        Some(Self { clusters, cluster_size, workgroups: workgroups as u64 })
    }

    pub fn workgroups(&self) -> u64 {
        self.workgroups
    }

    /// Whether any cluster has several workgroups.
    #[inline]
    pub fn is_clustered(&self) -> bool {
        self.cluster_size != [1; 3]
    }

    pub fn place(&self, mut index: u64) -> Place {
        let member = take_digits(&mut index, self.cluster_size);
        Place { member, cluster: take_digits(&mut index, self.clusters) }
    }

    /// The inverse of [`place`](Self::place).
    pub fn index(&self, place: &Place) -> u64 {
        let digits = place
            .member
            .iter()
            .zip(self.cluster_size)
            .chain(place.cluster.iter().zip(self.clusters));
        digits.rev().fold(0, |index, (&digit, limit)| index * u64::from(limit) + u64::from(digit))
    }

    /// Moves on to the next workgroup, without dividing.
    #[inline]
    pub fn advance(&self, place: &mut Place) {
        if !self.is_clustered() || increment(&mut place.member, &self.cluster_size) {
            increment(&mut place.cluster, &self.clusters);
        }
    }

    /// The workgroup's id, as a kernel computes it.
    pub fn id(&self, place: &Place) -> [u32; 3] {
        from_fn(|axis| place.cluster[axis] * self.cluster_size[axis] + place.member[axis])
    }
}
