"""`course slides`: a lesson's or a workshop's deck, as pages, live notebooks and PDFs."""
