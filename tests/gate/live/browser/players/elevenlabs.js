import { Conversation } from "@elevenlabs/client";

export default async function start(address) {
  await Conversation.startSession({
    signedUrl: address("elevenlabs"),
    connectionType: "websocket",
    libsampleratePath: "/not-needed.js", // the default is on a CDN
  });
}
