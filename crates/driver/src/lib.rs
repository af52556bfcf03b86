//! The KFD, DRM and sysfs that ROCm sees.
