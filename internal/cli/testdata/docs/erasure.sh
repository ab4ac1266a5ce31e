echo '{"mail": "ada@example.org"}' | lacuna append --stream account-1 --type account.opened --subject "Ada Byron"
echo '{"referred_by": "ada@example.org"}' | lacuna append --stream account-2 --type account.opened --subject "Bob Ross"
for _ in {1..10}; do
	echo '{}' | lacuna append --stream account-1 --type login.recorded --subject "Ada Byron"
done
