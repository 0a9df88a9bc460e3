"""Image sets, held as uint8 tensors."""
