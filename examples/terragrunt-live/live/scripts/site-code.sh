#!/bin/sh
# Stands for a question to an inventory system: the short code of a region.
printf %s "$1" | cut -c1-3
