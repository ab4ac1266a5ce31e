echo '{"amount": 120}' | lacuna append --stream loan-17 --type loan.requested
lacuna snapshot create
mkdir -p /mnt/tape/default
cp -R /mnt/backup/default/data /mnt/tape/default/
