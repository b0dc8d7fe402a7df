# The system's Chromium and its WebDriver, which need too many libraries to unpack here.
if ! command -v chromedriver >/dev/null && command -v apt-get >/dev/null && ((EUID == 0)); then
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends chromium chromium-driver fonts-dejavu-core >/dev/null
fi
mkdir "$prefix/bin"
for program in chromium chromedriver; do
  need "$program"
  ln -s "$(command -v "$program")" "$prefix/bin/$program"
done
expose chromium chromedriver
