#!/bin/sh
# The API server collects garbage less often, as processors are scarcer than memory.
# envtest has no way to set a variable for it alone.
GOGC=400 exec kube-apiserver "$@"
