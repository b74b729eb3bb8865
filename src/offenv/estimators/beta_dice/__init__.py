"""The paper's two steps: beta by direct supervision, then w from the flow equation."""
