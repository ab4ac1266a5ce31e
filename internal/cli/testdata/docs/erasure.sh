echo '{"amount": 120, "borrower": "Bob Ross", "guarantor": "Ada Byron"}' |
	lacuna append --stream loan-1 --type loan.signed --personal "Bob Ross=/borrower" --personal "Ada Byron=/guarantor"
echo '{"mail": "ada@example.org"}' | lacuna append --stream user-ada-byron --type account.opened --subject "Ada Byron"
echo '{"referred_by": "ada@example.org"}' | lacuna append --stream account-2 --type account.opened --subject "Bob Ross"
echo '{}' | lacuna append --stream account-3 --type account.opened --subject "CY TWOMBLY"
echo '{}' | lacuna append --stream account-4 --type account.opened --subject "Cy Twombly" --subject "Bob Ross"
