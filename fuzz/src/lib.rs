//! Fuzz targets for kuring.
