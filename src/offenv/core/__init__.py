"""Episodes, protocols, results and errors. No input or output happens here."""
