"""Systems whose truth is known, and the measurements made on them."""
