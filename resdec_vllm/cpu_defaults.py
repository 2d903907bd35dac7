"""How a model is loaded where there is no GPU, by `resdec serve` and by `resdec eval` alike."""

DTYPE = "float32"
# Splitting turns one image into as many as 17, at seconds each.
PROCESSOR_KWARGS = {"do_image_splitting": False}
