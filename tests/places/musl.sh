# shellcheck shell=sh disable=SC2034 # `run` reads the variables.
# A static build with musl, as the npm and PyPI packages carry it.

CHECKS=--tests

prepare() { :; }

enter() { exec "$@"; }
