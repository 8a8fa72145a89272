"""Decides which job runs where, and keeps that in a journal."""
