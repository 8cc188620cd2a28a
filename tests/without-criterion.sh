#!/bin/bash
# Stands for the tests that are written in C, in a tree that cannot build them.
echo "1..0 # SKIP all tests in C: configure found no Criterion (Debian: libcriterion-dev)"
