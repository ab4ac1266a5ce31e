# Once it is installed, the program under test is the one that the reader built.
set +h
PATH=$GOBIN:$PATH
