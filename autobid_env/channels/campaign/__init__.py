"""One campaign on several channels of a platform, with delayed conversion reports."""
