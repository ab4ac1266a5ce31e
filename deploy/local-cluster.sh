#!/usr/bin/env bash
# Runs three members on loopback until Ctrl-C, to try a cluster out. A second run goes on with the same folders.
# Usage: local-cluster.sh PROGRAM FOLDER
set -euo pipefail
lacuna=${1:?give the path of the lacuna program}
folder=${2:?give a folder for the members}

# Each member takes the ports that end in 1 (gRPC), 2 (HTTP) and 3 (the other members).
names=(a b c)
ports=(127.0.0.1:742 127.0.0.1:743 127.0.0.1:744)
pids=()

stop_members() {
	trap '' HUP INT TERM
	for pid in $(jobs -pr); do kill "$pid" || true; done
	wait
}
trap stop_members EXIT
trap 'exit 0' HUP INT TERM

# write_once FILE COMMAND... keeps the output of a command that succeeded, unless the file exists.
write_once() {
	[ -e "$1" ] || { "${@:2}" >"$1.new" && mv "$1.new" "$1"; }
}

settings() {
	cat <<-END
		listen: ${ports[$1]}1
		http: ${ports[$1]}2
		cluster:
		  name: ${names[$1]}
		  members: {a: "${ports[0]}3", b: "${ports[1]}3", c: "${ports[2]}3"}
		  key_file: "$(cd "$folder" && pwd)/cluster.key"
	END
}

fail_if_one_has_ended() {
	for i in 0 1 2; do
		if ! kill -0 "${pids[i]}" 2>/dev/null; then
			echo "Member ${names[i]} has ended: $(tail -n 1 "$folder/${names[i]}.log")" >&2
			exit 1
		fi
	done
}

umask 077
mkdir -p "$folder"
write_once "$folder/cluster.key" "$lacuna" cluster keygen
# In process groups of their own, the members get one signal from here and none from the terminal. A second would kill them.
set -m
for i in 0 1 2; do
	member=$folder/${names[i]}
	settings "$i" >"$member.yaml"
	"$lacuna" serve --bootstrap --data "$member" --config "$member.yaml" </dev/null >>"$member.log" 2>&1 &
	pids+=($!)
done
set +m

# These would take the commands below to another daemon.
unset LACUNA_ADDR LACUNA_TOKEN_FILE LACUNA_TENANT LACUNA_JSON
echo "Starting three members. Their logs are $folder/*.log."
until "$lacuna" status --data "$folder/a" >/dev/null 2>&1; do
	fail_if_one_has_ended
	sleep 0.2
done
fail_if_one_has_ended
write_once "$folder/token" "$lacuna" token create --data "$folder/a" --name local \
	--role writer --role reader --role auditor --role compliance --role admin
echo
"$lacuna" cluster status --data "$folder/a"

cat <<END

In another terminal, try:

  export LACUNA_ADDR=${ports[0]}1,${ports[1]}1,${ports[2]}1 LACUNA_TOKEN_FILE=$folder/token
  echo '{"amount": 120}' | $lacuna append --stream loan-17 --type loan.requested
  $lacuna cluster status

Then lose the leader, and append again. a is process ${pids[0]}, b ${pids[1]} and c ${pids[2]}. This brings a back:

  $lacuna serve --data $folder/a --config $folder/a.yaml

Ctrl-C stops the members that were started here. Remove $folder to begin anew.
END
wait
