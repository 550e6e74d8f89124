"""Vega-Lite specs, their rendering, and the HTML report."""
