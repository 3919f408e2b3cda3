// Stands in for HIP: saves each bundle that is registered as seen.0, seen.1 and so on.
// As a program, it opens the library that its argument names.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct wrapper {
  uint32_t magic, version;
  const char *bundle;
  void *unused;
};

static uint64_t word(const char *at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return value;
}

// Of a plain bundle, or a compressed one of version 3.
static uint64_t size_of(const char *bundle) {
  if (!memcmp(bundle, "CCOB", 4)) return word(bundle + 8);
  uint64_t size = 0;
  const char *record = bundle + 32;
  for (uint64_t left = word(bundle + 24); left; left--, record += 24 + word(record + 16))
    if (word(record) + word(record + 8) > size) size = word(record) + word(record + 8);
  return size;
}

void *__hipRegisterFatBinary(struct wrapper *wrapper) {
  static int count;
  char name[32];
  sprintf(name, "seen.%d", count++);
  FILE *file = fopen(name, "wb");
  fwrite(wrapper->bundle, 1, size_of(wrapper->bundle), file);
  fclose(file);
  return wrapper;
}

void __hipRegisterFunction(void) {}
void __hipUnregisterFatBinary(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}

// So that memory reaches well past the end of the file.
char zeros[1 << 20];

int main(int count, char **arguments) {
  if (count > 1 && !dlopen(arguments[1], RTLD_NOW)) return fputs(dlerror(), stderr), 1;
  return 0;
}
