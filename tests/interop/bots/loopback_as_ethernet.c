/* libwebrtc gathers no candidate on a loopback interface. Preloaded, this shows it 127.0.0.1 as an ordinary one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>

int getifaddrs(struct ifaddrs **list) {
    int (*real)(struct ifaddrs **) = dlsym(RTLD_NEXT, "getifaddrs");
    int status = real(list);
    for (struct ifaddrs *entry = status ? 0 : *list; entry; entry = entry->ifa_next) {
        entry->ifa_flags &= ~IFF_LOOPBACK;
        entry->ifa_name = "eth0";
    }
    return status;
}
