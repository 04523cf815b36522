"""What every layer uses: errors, paths, atomic files, progress, schema helpers and readings."""
