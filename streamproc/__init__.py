"""Hourly click and conversion rates for millions of ads."""
