# conda-forge's package lacks promtool. Debian's is unpacked, since installing it would start a service.
need apt-get
cd "$prefix" || exit
apt-get -qq download prometheus
# From Debian 13 on, promtool has a package of its own.
if apt-cache show promtool 2>/dev/null | grep "^Package:" >/dev/null; then
  apt-get -qq download promtool
fi
for package in ./*.deb; do
  dpkg-deb --extract "$package" .
done
rm ./*.deb
ln -s usr/bin bin
expose prometheus promtool
