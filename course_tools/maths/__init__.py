"""LaTeX as MathML, with its styles. The slides and the site share it."""
