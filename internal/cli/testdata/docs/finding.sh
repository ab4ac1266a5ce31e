echo '{"referred_by": "Ada\nByron"}' | lacuna append --stream account-2 --type account.opened --subject "Bob Ross"
echo '{"mail": "ada@example.org"}' | lacuna append --stream user-ada-byron --type account.opened --subject "Ada Byron"
echo '{"plan": "monthly"}' | lacuna append --stream billing-17 --type plan.chosen --subject customer:17
echo '{"amount":9000,"borrower":{"name":"Bob Ross","income":73519},"guarantor":{"name":"Ada Byron"}}' |
	lacuna append --stream loan-4 --type loan.opened --personal "Bob Ross=/borrower" --personal "Ada Byron=/guarantor"
