for _ in {1..12}; do
	echo '{}' | lacuna append --stream account-1 --type login.recorded
done
lacuna erase --fact 12 --reason "request 2031-044" --yes
