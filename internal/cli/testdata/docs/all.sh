# What every page may count on: the folders of a clone, and a reader who answers yes.
ln -s "$LACUNA_SOURCE"/{deploy,verifier} .
mkdir bin
export GOBIN=$PWD/bin CGO_ENABLED=0

# Make targets and tests are CI's own steps, or run for hours. They are planned here, and not run.
make() { command make --dry-run -C "$LACUNA_SOURCE" "$@"; }
go() {
	case $1 in
	test) (cd "$LACUNA_SOURCE" && command go "$@" -n 2>/dev/null) ;;
	install) (cd "$LACUNA_SOURCE" && command go "$@") ;;
	*) command go "$@" ;;
	esac
}

lacuna() {
	case "$1 ${2:-}" in
	erase\ * | "snapshot forget" | "snapshot retire")
		echo yes | SHELL=$BASH script --quiet --return --command "$(printf '%q ' lacuna "$@")" /dev/null | tr -d '\r' ;;
	serve\ *) if [ "$BASH_SUBSHELL" -gt 0 ]; then exec lacuna "$@"; else command lacuna "$@"; fi ;; # so that kill reaches it
	*) command lacuna "$@" ;;
	esac
}

trap 'jobs -pr | xargs -r kill' EXIT
