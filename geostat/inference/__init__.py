"""Confidence limits under a sampling design, on arrays alone. Not public.

A measure supplies its estimate and each row's influence on it, or its events, and gets limits back.
"""
