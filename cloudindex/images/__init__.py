"""Files to upright sRGB pixels, and folders to files."""
