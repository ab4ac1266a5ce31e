echo '{}' | lacuna append --stream account-1 --type account.opened --subject "Bob Ross"
echo '{}' | lacuna append --stream account-1 --type invoice.sent --subject "Robert Ross"
for _ in {1..12}; do
	echo '{}' | lacuna append --stream account-2 --type login.recorded --valid-from 2020-01-01T00:00:00Z
done
lacuna tenant create bank
for officer in maria omar; do
	lacuna token create --name "$officer" --role compliance --tenant bank > "$officer.token"
done
echo '{}' | lacuna append --tenant bank --stream account-8 --type account.opened --subject "Ada Byron"
echo '{}' | lacuna append --tenant bank --stream account-9 --type account.opened
