echo '{"amount": 120}' | lacuna append --stream loan-17 --type loan.requested
