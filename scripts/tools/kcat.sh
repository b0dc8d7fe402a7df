# Debian's kcat, unpacked with its own librdkafka so that nothing is installed
# system-wide. Elsewhere, the kcat on the PATH.
mkdir "$prefix/bin"
if command -v apt-get >/dev/null; then
  cd "$prefix" || exit
  apt-get -qq download kcat librdkafka1 libyajl2 libsasl2-2
  for package in ./*.deb; do
    dpkg --extract "$package" .
    rm "$package"
  done
  libraries=$(dirname "$prefix"/usr/lib/*/librdkafka.so.1)
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$prefix/usr/bin/kcat" >bin/kcat
  chmod +x bin/kcat
else
  need kcat
  ln -s "$(command -v kcat)" "$prefix/bin/kcat"
fi
expose kcat
